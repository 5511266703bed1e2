"""From a model and arrays to a posterior: the methods behind the names."""

from shrinkzoo.choices import Registry
from shrinkzoo.inference.approx.cavi import Cavi
from shrinkzoo.inference.approx.ep import Ep
from shrinkzoo.inference.approx.svi import Svi
from shrinkzoo.inference.base import Method
from shrinkzoo.inference.deep import ConstantSgd, Ensemble, McDropout, Sgld, VariationalDropout
from shrinkzoo.inference.gaussian.exact import Exact
from shrinkzoo.inference.mcmc.gibbs import Gibbs
from shrinkzoo.inference.mcmc.nuts import Nuts
from shrinkzoo.inference.natural import Ivon, Transformation, Vadam, Vogn, Von, Vprop
from shrinkzoo.inference.optim.map import Map

__all__ = [
    "Cavi",
    "ConstantSgd",
    "Ensemble",
    "Ep",
    "Exact",
    "Gibbs",
    "Ivon",
    "Map",
    "McDropout",
    "Nuts",
    "Sgld",
    "Svi",
    "Transformation",
    "Vadam",
    "VariationalDropout",
    "Vogn",
    "Von",
    "Vprop",
]

METHODS: Registry[Method] = Registry(
    "method",
    Method,
    *(Nuts, Gibbs, Exact, Ep, Cavi, Svi, Vadam, Vprop, Vogn, Von, Ivon, Map),
    *(Ensemble, Sgld, ConstantSgd, McDropout, VariationalDropout),
    spellings={"hmc": "nuts", "mcmc": "nuts", "advi": "svi", "meanfield": "svi", "vb": "svi"},
)

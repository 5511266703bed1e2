"""One fit over several hosts. On each: python several_hosts.py FIRST_HOST:PORT HOSTS NUMBER"""

import sys

import jax

import shrinkzoo as sz

address, hosts, number = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.distributed.initialize(
    address,
    hosts,
    number,
    coordinator_bind_address=address,  # or it would listen on every interface
    cluster_detection_method="deactivate",
)

frame = sz.read_table("diabetes")
X, y = frame.drop(columns="y"), frame["y"]
method = "vadam(batch_size=64, steps=500)"
fit = sz.fit(X, y, prior="normal(scale=1)", method=method, device="all")
if number == 0:
    fit.save("fit.nc")

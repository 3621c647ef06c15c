"""Runs torchrun with its arguments, on loopback alone.

By itself its store listens on every interface. It shares one that its process has on that port already.
"""

import socket
import sys

from torch.distributed import TCPStore
from torch.distributed.run import main

listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = TCPStore(
    "127.0.0.1", port, is_master=True, wait_for_workers=False, multi_tenant=True, master_listen_fd=listener.detach()
)
main(["--master-addr", "127.0.0.1", "--master-port", str(port), *sys.argv[1:]])

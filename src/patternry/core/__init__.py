"""The runtime. It touches neither the network nor the disk: `registry` reaches the adapters that do."""

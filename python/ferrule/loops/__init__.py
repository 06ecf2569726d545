"""The marker ops of a traced `ferrule.loop`, and the rules for its body. These modules need PyTorch."""

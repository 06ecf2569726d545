"""`torch.cond`, `torch.while_loop` and `ferrule.loop`, whose bodies lie between markers in a traced graph."""

"""The search for each point's nearest, exactly, by cells or by pynndescent."""

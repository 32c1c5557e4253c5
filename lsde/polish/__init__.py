"""Steps after the solve that fit the kernel into the columns shown. None is certified."""

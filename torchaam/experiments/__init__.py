"""The experiments of Tresadern, Sauer and Cootes (BMVC 2010)."""

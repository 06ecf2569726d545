"""What the tests are written with: programs, their PyTorch twins, and ways to run and judge them."""

"""`environment.packages`: pip and npm packages that are installed once, and lent to every trial and judge."""

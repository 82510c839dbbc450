"""What work has cost, and what is left to pay with: charges, budgets and balances."""

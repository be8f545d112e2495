"""Each problem's way from a study to every row's payoff under every action."""

"""From a formula and a DataFrame to checked arrays. pandas and patsy go no deeper than this."""

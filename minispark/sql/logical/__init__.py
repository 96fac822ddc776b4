"""The logical plan: what a DataFrame or a SQL query computes, with every name and type resolved."""

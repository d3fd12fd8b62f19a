"""A report put together: what it holds, and the web page and LaTeX document that show it."""

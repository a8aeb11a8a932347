"""One small adapter per peer. A fit returns something with `coef_` and `intercept_`."""

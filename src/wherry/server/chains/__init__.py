"""The three chains that a request passes: authentication, authorization and admission. Their plugins live apart."""

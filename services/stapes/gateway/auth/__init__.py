"""Authentication and authorization: API keys, JWTs, browser tokens, scopes and quotas."""

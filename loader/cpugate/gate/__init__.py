"""The pure rules: judge a build against a target, and choose among builds."""

"""`--target`: adapting the policy and the model to another domain, given a few unlabelled images from it."""

"""Operations, policies, their files, and the transform that applies them."""

"""Fast AutoAugment: fold models, TPE chains, and the workers that run them."""

# A backbone from Hugging Face transformers, with a head.
name: transformers

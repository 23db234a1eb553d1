# A sentence encoder for [text](text.md), with a head.
name: sentence

"""Turns an instruction's operands and modifiers into readers and writers of registers."""

"""The probe: a real trial of the user's own agent against a stub model, which shows what that version really does.

It uses no key and no login, costs nothing, and gives no score.
"""

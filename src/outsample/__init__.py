"""How far does your model generalize?"""

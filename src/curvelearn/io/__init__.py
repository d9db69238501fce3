"""Between users' files and the columns that models take.

formats -> table -> layouts or logs -> variables -> reading (to fit) or new_data (to predict) -> cases -> output
"""

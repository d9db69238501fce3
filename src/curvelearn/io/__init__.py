"""Between users' files and the columns that models take.

formats -> table -> shapes -> layouts or logs -> variables -> reading (to fit) or new_data (to predict) -> cases
"""

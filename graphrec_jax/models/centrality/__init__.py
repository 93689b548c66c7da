"""Rating prediction by eigenvector centrality (Dolgikh and Jelínek, KDIR 2016).

Each user has a bipartite graph of the items that they rated and those items' factors. The items
vote on a rating for each factor, and an unseen item's factors vote on a rating for it.
"""

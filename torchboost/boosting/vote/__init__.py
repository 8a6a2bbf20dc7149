"""The penalised logistic vote: which vote of a class decides most cheaply on new rows?"""

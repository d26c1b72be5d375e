"""The main text of a web page. docs/crawls.md describes the method.

`dom` parses the page and removes what nobody sees, `scan` cuts the rest into blocks of text,
`features` describes each block, `model` chooses among them, and `render` lays the chosen ones out.
"""

"""Tables of any library, and files, read into columns of numbers, dates or labels."""

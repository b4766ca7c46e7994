"""Files as people save them: containers, text layout, workbooks, and the types of columns."""

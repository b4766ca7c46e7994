"""Tables as people save them: containers, text layout, workbooks, frames, and the types of columns."""

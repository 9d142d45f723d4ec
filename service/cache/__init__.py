"""A content-addressed cache: objects in this process, in front of bytes shared by all."""

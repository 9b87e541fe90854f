"""The programs behind the make targets that measure natjax. They run from a checkout."""

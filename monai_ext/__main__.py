"""``python -m monai_ext`` is the ``monai-ext`` program."""

from monai_ext.cli import main

if __name__ == "__main__":
    main()

import sys

from torchboost_bench.command import main

if __name__ == "__main__":
    sys.exit(main())

import sys

from torchboost_bench.gpu import main

if __name__ == "__main__":
    sys.exit(main())

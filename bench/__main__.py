import sys

from torchboost_bench.checkout import main

sys.exit(main())

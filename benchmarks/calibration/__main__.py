import sys

from benchmarks.calibration import PARTS, main

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"No part {', '.join(sorted(unknown))}. Choose from {', '.join(PARTS)}.")
    main(sys.argv[1:] or PARTS)

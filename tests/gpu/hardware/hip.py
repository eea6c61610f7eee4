def devices():
    return 0

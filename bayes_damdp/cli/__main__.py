from bayes_damdp.cli import main

if __name__ == "__main__":
    main()

from rgbd_perception.cli import main

main()

"""What a policy sees and does. It is the contract between training, evaluation and the robot."""

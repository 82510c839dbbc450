"""What a person does to stored jobs: cancel, retry, resolve, edit and send again."""

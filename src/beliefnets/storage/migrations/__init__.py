"""All that the files of earlier releases need. Each is raised to today's form as it is opened."""

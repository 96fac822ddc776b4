"""Works out the resources that suit a job."""

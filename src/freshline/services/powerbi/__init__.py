"""The Power BI service, through its REST API."""

"""CSV, Excel and Parquet files as typed rows: `finding` finds them and `rows` reads them."""

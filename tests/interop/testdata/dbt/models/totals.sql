{{ config(materialized='table') }}
with paid as (select customer, amount from other.orders)
select customer, region, sum(amount) as total
from paid join {{ ref('regions') }} using (customer)
group by customer, region -- a closing comment must not swallow dbt's parenthesis

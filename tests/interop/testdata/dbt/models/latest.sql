{{ config(materialized='incremental', unique_key='id') }}
select id, amount, revision from other.orders
{% if is_incremental() %}
where revision > (select max(revision) from {{ this }})
{% endif %}

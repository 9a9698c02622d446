;;; The forms that the expander does not know by itself.

(define-syntax define
  (syntax-rules ()
    ((_ (name . formals) body ...) (define name (lambda formals body ...)))
    ((_ name value) (%define name value))
    ((_ name) (%define name (begin)))))

(define-syntax let
  (syntax-rules ()
    ((_ ((name value) ...) body ...) ((lambda (name ...) body ...) value ...))
    ((_ label ((name value) ...) body ...)
     ((let () (define (label name ...) body ...) label) value ...))))

(define-syntax let*
  (syntax-rules ()
    ((_ () body ...) (let () body ...))
    ((_ (first later ...) body ...) (let (first) (let* (later ...) body ...)))))

(define-syntax letrec*
  (syntax-rules ()
    ((_ ((name value) ...) body ...) (let () (define name value) ... (let () body ...)))))

(define-syntax letrec (syntax-rules () ((_ . operands) (letrec* . operands))))

(define-syntax and
  (syntax-rules ()
    ((_) #t)
    ((_ last) last)
    ((_ first . later) (if first (and . later) #f))))

(define-syntax or
  (syntax-rules ()
    ((_) #f)
    ((_ last) last)
    ((_ first . later) (let ((found first)) (if found found (or . later))))))

(define-syntax when (syntax-rules () ((_ test . body) (if test (let () . body)))))
(define-syntax unless (syntax-rules () ((_ test . body) (if test (begin) (let () . body)))))

(define-syntax cond
  (syntax-rules (else =>)
    ((_) (begin))
    ((_ (else . body)) (let () . body))
    ((_ (test) . later) (or test (cond . later)))
    ((_ (test => receiver) . later) (let ((found test)) (if found (receiver found) (cond . later))))
    ((_ (test . body) . later) (if test (let () . body) (cond . later)))))

(define-syntax case
  (syntax-rules (else)
    ((_ value ((datum ...) . body) ...) (case value ((datum ...) . body) ... (else (begin))))
    ((_ value ((datum ...) . body) ... (else . otherwise))
     (let ((key value)) (cond ((or (eqv? 'datum key) ...) . body) ... (else . otherwise))))))

(define-syntax do
  (syntax-rules ()
    ((_ ((name start . step) ...) (done? . results) . body)
     (let again ((name start) ...)
       (if done?
           (begin . results)
           (begin (begin . body) (again (%last name . step) ...)))))))

(define-syntax %last (syntax-rules () ((_ earlier ... last) last)))

(define-syntax quasiquote (syntax-rules () ((_ template) (%quasi template ()))))

;; The second operand has an item for each inner quasiquote that is open.
(define-syntax %quasi
  (syntax-rules (quasiquote unquote unquote-splicing)
    ((_ (unquote value) ()) value)
    ((_ ((unquote-splicing items)) ()) items)
    ((_ ((unquote-splicing items) . rest) ()) (append items (%quasi rest ())))
    ((_ (unquote inner) (_ . open)) (cons 'unquote (%quasi (inner) open)))
    ((_ (unquote-splicing inner) (_ . open)) (cons 'unquote-splicing (%quasi (inner) open)))
    ((_ (quasiquote inner) open) (cons 'quasiquote (%quasi (inner) (#t . open))))
    ((_ (first . rest) open) (cons (%quasi first open) (%quasi rest open)))
    ((_ #(item ...) open) (list->vector (%quasi (item ...) open)))
    ((_ atom open) 'atom)))

(define-syntax let*-values
  (syntax-rules ()
    ((_ () . body) (let () . body))
    ((_ ((formals value) . later) . body)
     (call-with-values (lambda () value) (lambda formals (let*-values later . body))))))

;; Each value is closed over before any of the names is bound.
(define-syntax let-values
  (syntax-rules ()
    ((_ () . body) (let () . body))
    ((_ (earlier ... (formals value)) . body)
     (let ((produce (lambda () value)))
       (let-values (earlier ...) (call-with-values produce (lambda formals . body)))))))

(define-syntax case-lambda
  (syntax-rules ()
    ((_ (formals . body) ...)
     (lambda arguments
       (cond ((%takes? 'formals arguments) (apply (lambda formals . body) arguments)) ...
             (else (error "no clause of a case-lambda takes" arguments)))))))

(define-syntax letrec-syntax
  (syntax-rules () ((_ ((name rules) ...) . body) (let () (define-syntax name rules) ... . body))))

(define-syntax delay (syntax-rules () ((_ value) (%new %record (%promise) #f (lambda () value)))))

(define-syntax define-record-type
  (syntax-rules ()
    ((_ name (make given ...) is? (field . accessors) ...)
     (begin (define name (list 'name))
            (define (make given ...) (%record-with name (given ...) field ...))
            (define (is? object) (%record-of? name object))
            (%define-fields name 1 (field . accessors) ...)))))

;; A field that the constructor is not given starts as #f.
(define-syntax %record-with
  (syntax-rules ()
    ((_ type (given ...) field ...)
     (((lambda (field ...) (lambda (given ...) (%new %record type field ...))) (%false-for field) ...)
      given ...))))

(define-syntax %false-for (syntax-rules () ((_ field) #f)))

(define-syntax %define-fields
  (syntax-rules ()
    ((_ type index) (begin))
    ((_ type index (field get) . later)
     (begin (define (get record) (%load (%instance 'get type record) %record index))
            (%define-fields type (%+ index 1) . later)))
    ((_ type index (field get set) . later)
     (begin (define (set record value) (%store! (%instance 'set type record) %record index value))
            (%define-fields type index (field get) . later)))))

;; Everything is in one library.
(define-syntax import (syntax-rules () ((_ . libraries) (begin))))

(define-syntax time (syntax-rules () ((_ expression) (%time (lambda () expression)))))

;;; For the prelude itself

(define-syntax %define-inline
  (syntax-rules () ((_ (name . formals) body ...) (%inline name (lambda formals body ...)))))

(define-syntax %check
  (syntax-rules ()
    ((_ test message culprit) (if test (begin) (begin (%fail message culprit) (%unreachable))))))

;; The fields are evaluated first, so that nothing comes between the allocation and the stores.
(define-syntax %new
  (syntax-rules ()
    ((_ tag field ...) (%new-from tag 0 () field ...))))

(define-syntax %new-from
  (syntax-rules ()
    ((_ tag count ((index value) ...))
     (let ((object (%allocate tag count))) (%store! object tag index value) ... object))
    ((_ tag count (done ...) field . later)
     (let ((value field)) (%new-from tag (%+ count 1) (done ... (count value)) . later)))))
